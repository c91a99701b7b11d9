from cudaview.cli.main import main

raise SystemExit(main())
