# printf debugging with no rebuild: logs the arguments of a device function, and lets the program run on.
#   cudaview run trace_calls.yaml --set thread=5
vars: {program: ./saxpy, thread: 0}
target: {program: "${program}"}
steps:
  - trace:
      at: saxpy.cu:6
      if: threadIdx.x == ${thread}
      print: [a, x]
  - run
  - expect: {stop: exit}
