version: 1
theme: light
debugger: /opt/cuda-13/bin/cuda-gdb
debugger_on:
  gpu7: /usr/local/cuda/bin/cuda-gdb
keys:
  run: F5
  next: [f10, Ctrl-N]
  toggle-breakpoint: "#"
  help: r
