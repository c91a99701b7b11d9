# Runs to the crash, and shows which lane has the bad index.
#   nvcc -g -G -o out_of_bounds out_of_bounds.cu && cudaview run find_the_lane.yaml
vars: {program: ./out_of_bounds}
target: {program: "${program}"}
steps:
  - run
  - expect: {exception: Warp Illegal Address, line: "out_of_bounds.cu:7"}
  - backtrace
  - lanes: indices[threadIdx.x]
  - expect: {any_lane: "indices[threadIdx.x] >= 64"}
