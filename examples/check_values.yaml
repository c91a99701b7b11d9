# A regression test that looks inside a kernel.
#   nvcc -g -G -o saxpy saxpy.cu && cudaview run check_values.yaml --junit results.xml
vars: {program: ./saxpy}
target: {program: "${program}"}
timeout: 2m
steps:
  - break: {at: "saxpy.cu:13", if: blockIdx.x == 1 && threadIdx.x == 36}
  - run
  - expect: {expr: product, equals: 200, tolerance: 1e-3}
  - expect: {all_lanes: "product == a * x[i]"}
  - memory: {expr: x, shape: 128}
  - delete: all
  - continue
  - expect: {exit_code: 0, output: "y[100] = 300"}
