# What each log must give: the exit status, its findings' ids, keys of the first, and words to say or never to say.
# The formats are real. The names and numbers are invented, and the values are model-labelled.
assert-library:
  status: 1
  ids: [device-assert]
  first:
    file: /pytorch/aten/src/ATen/native/cuda/Indexing.cu
    line: 1500
    kernel: indexSelectLargeIndex
    block: [41, 0, 0]
    error: cudaErrorAssert
    surfaced_at: /srv/quill/net.py:37
  says: [embedding, 'net.py:37', CUBLAS_STATUS_NOT_INITIALIZED]
check-macro:
  status: 1
  ids: [cuda-error]
  first: {surfaced_at: 'src/relax.cu:212', error: cudaErrorIllegalAddress}
  says: [cudaDeviceSynchronize]
clean-but-crashed:
  status: 1
  ids: [cuda-error, sanitizer-clean]
  first: {surfaced_at: '/srv/sonar/heat.py:73', error: cudaErrorMisalignedAddress}
  says: ['716']
false-fold:
  status: 1
  ids: [race, cuda-error]
  first: {file: fold.cu, line: 14, kernel: fold_sums(float *)}
  never: [As a result]
gdb-assert:
  status: 1
  ids: [warp-assert]
  first: {file: /srv/loom/faults.cu, line: 26}
  never: [shows no exception]
gdb-cluster-fault:
  status: 1
  ids: [warp-misaligned-address]
  first:
    file: weave.py
    line: 52
    sm: 37
    block: [4, 0, 0]
    warp: 2
  says: [Misaligned]
gdb-cluster-stop:
  status: 0
  ids: [device-stop]
  first:
    file: /srv/loom/weave.cu
    line: 88
    block: [6, 0, 0]
    sm: 71
    warp: 1
  never: [The host stopped]
gdb-host-wait:
  status: 0
  ids: [host-stop]
  first: {file: mesh.cpp, line: 204}
  says: [waits, libcuda.so.1]
  never: [LAUNCH_BLOCKING]
gdb-kernels:
  status: 0
  ids: [kernel-running]
  first: {kernel: ncclDevKernel_AllGather_RING_LL, device: 3}
  says: [ncclDevKernel_AllGather_RING_LL]
  never: [LAUNCH_BLOCKING]
gdb-managed:
  status: 1
  ids: [invalid-managed-memory-access]
  first: {file: /srv/loom/tides.cu, line: 33}
  says: [host, managed]
gdb-trap:
  status: 1
  ids: [warp-trap]
  first: {file: /srv/loom/faults.cu, line: 20}
  never: [The host stopped]
ggml:
  status: 1
  ids: [cuda-error]
  first: {surfaced_at: '/build/ggml/src/ggml-cuda/ggml-cuda.cu:2388', device: 1, error: cudaErrorIllegalAddress}
  says: [MUL_MAT_ID]
hardware:
  status: 1
  ids: [cuda-error]
  first:
    ranks: [6]
    error: cudaErrorECCUncorrectable
  says: [uncorrectable ECC error]
  never: [cudaview catch, later call]
initcheck-copy:
  status: 1
  ids: [uninitialized-copy]
  first: {file: ledger.cu, line: 91}
  says: ['1,024', 'Ledger::flush', '256']
launch-timeout:
  status: 1
  ids: [cuda-error]
  first: {surfaced_at: 'render.py:44', error: cudaErrorLaunchTimeout}
  says: [display]
library-status:
  status: 1
  ids: [cuda-error]
  first: {surfaced_at: '/srv/wren/rank.py:52', error: CUBLAS_STATUS_ALLOC_FAILED}
  says: [CUBLAS_STATUS_ALLOC_FAILED, cublasCreate]
memcheck-overflow:
  status: 1
  ids: [invalid-read]
  first:
    file: spread.py
    line: 71
    kernel: spread_rows
    block: [9120, 0, 0]
  says: ['32']
nccl-timeout:
  status: 1
  ids: [collective-timeout]
  first:
    ranks: [2]
    waiting_ranks: [0, 1, 3]
  says: [ALLREDUCE, '5231', rank 2]
  never: [A stop freezes, TORCH_NCCL_ENABLE_MONITORING=0, LAUNCH_BLOCKING]
nccl-warn:
  status: 1
  ids: [nccl-error]
  first:
    ranks: [1]
    error: ncclSystemError
    surfaced_at: /app/launch.py:31
  says: [/dev/shm]
  never: [cudaview catch]
no-image:
  status: 1
  ids: [cuda-error]
  first: {surfaced_at: 'demo.py:9', error: cudaErrorNoKernelImageForDevice}
  says: [sm_120, sm_90]
  never: [cudaview catch, later call]
oom:
  status: 1
  ids: [out-of-memory]
  first: {surfaced_at: '/srv/moss/infer.py:58', device: 0, error: cudaErrorMemoryAllocation}
  says: [224.00 MiB, '30817', 20.90 GiB]
  never: [cudaview catch]
python-cuda:
  status: 1
  ids: [cuda-error]
  first: {surfaced_at: '/srv/sonar/beam.py:41', error: cudaErrorIllegalAddress}
  says: [illegal memory access]
resources:
  status: 1
  ids: [launch-out-of-resources]
  first: {surfaced_at: '/srv/pine/warp.py:30', error: cudaErrorLaunchOutOfResources}
  says: [__launch_bounds__]
  never: [cudaview catch, -G turns]
sanitizer-cluster:
  status: 1
  ids: [invalid-read]
  first: {file: halo.cu, line: 47}
  says: [exited]
  never: [not understood]
sanitizer-deadlock:
  status: 1
  ids: [deadlock-detected]
  first: {file: relay.cu, line: 61}
sanitizer-probe:
  status: 0
  ids: [api-error]
  first: {error: cudaErrorNoKernelImageForDevice}
  says: [NCCL]
  never: [Check the arguments]
sanitizer-tensor-memory:
  status: 1
  ids: [tensor-memory]
  first: {file: drain.cu, line: 212}
  says: ['160']
  never: [not understood]
server-watchdog:
  status: 1
  ids: [watchdog-timeout]
  first:
    ranks: [0, 1, 2, 3]
  says: ['240']
  never: [LAUNCH_BLOCKING]
setup:
  status: 1
  ids: [cuda-error]
  first:
    surfaced_at: /srv/kelp/main.py:24
    ranks: [2, 3]
    error: cudaErrorInvalidDevice
  says: [invalid device ordinal]
  never: [cudaview catch, later call]
timeout-after-crash:
  status: 1
  ids: [out-of-memory]
  first:
    surfaced_at: /srv/tide/fit.py:148
    ranks: [2]
    error: cudaErrorMemoryAllocation
    waiting_ranks: [0, 1, 3]
  says: [6.25 GiB, 3.10 GiB]
  never: [A stop freezes, TORCH_NCCL_ENABLE_MONITORING=0, cudaview catch]
traceback:
  status: 1
  ids: [cuda-error]
  first: {surfaced_at: '/srv/reef/train.py:96', error: cudaErrorIllegalAddress}
  says: ['train.py:96']
triton:
  status: 1
  ids: [cuda-error]
  first: {surfaced_at: '/srv/fold/ops/blend.py:63', error: cudaErrorIllegalAddress}
  says: [_blend_rows, 'blend.py:63']
xid-137-94:
  status: 1
  ids: [xid-kernel]
  says: ['137']
  never: [Take the GPU out of use, not a bug in your kernel]
xid-149-45:
  status: 1
  ids: [xid-hardware]
  says: ['149', NVLink]
  never: [not a fault of the hardware]
xid-31-63:
  status: 1
  ids: [xid-kernel, xid-note]
  says: ['31']
  never: [Take the GPU out of use]
xid-45:
  status: 0
  ids: [xid-note]
  says: ['45']
  never: [most likely a bug in a kernel]
xid-63:
  status: 0
  ids: [xid-note]
  says: ['63']
  never: [Take the GPU out of use]
xid-8:
  status: 1
  ids: [xid-kernel]
  says: [stopped processing]
xid-92:
  status: 0
  ids: [xid-note]
  says: ['92']
  never: [Take the GPU out of use]
xid-joined:
  status: 1
  ids: [xid-kernel]
  says: ['0x7e1140200000']
  never: [later call]
xid-order:
  status: 1
  ids: [xid-kernel]
  says: [Misaligned Address, '52011']
  never: [probably no bug in a kernel]
xla:
  status: 1
  ids: [cuda-error]
  first: {surfaced_at: '/srv/orbit/solve.py:66', error: cudaErrorIllegalAddress}
  says: [illegal memory access]
