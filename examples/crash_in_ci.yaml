# For CI: passes if the program ends cleanly. On an exception it logs the stack, and saves a dump to download.
#   cudaview run crash_in_ci.yaml --set program=./my_test --junit results.xml
vars: {program: ./out_of_bounds, dump: crash.core}
target: {program: "${program}"}
timeout: 10m
on_exception:
  - backtrace
  - gdb: info cuda kernels
  - dump: ${dump}
steps:
  - run
  - expect: {exception: none, exit_code: 0}
