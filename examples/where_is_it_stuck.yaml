# Interrupts a kernel that hangs, and shows where its warps are.
#   nvcc -g -G -o spin spin.cu && cudaview run where_is_it_stuck.yaml --set wait=5s
vars: {program: ./spin, wait: 1s}
target: {program: "${program}"}
steps:
  - break_on_launch
  - run
  - interrupt: {after: "${wait}"}
  - expect: {stop: interrupt}
  - interrupt: {after: "${wait}"}   # a second sample tells a spin from slow work
  - verdict
  - expect: {finding: spin}
  - for_each:
      of: warp
      limit: 8
      steps:
        - backtrace
