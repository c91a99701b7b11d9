# The known failures, by section. __init__.py explains the fields. After a change, run scripts/make-docs.
Dumps:
  dump-truncated:
    severity: error
    summary: The dump was cut short
    cause: The driver writes memory first and the threads last, so a dump that is cut has usually lost them all.
      A launcher that kills its workers, a full disk or a broken copy does this.
    fix: &again "Copy it again if the original is larger. Otherwise rerun for a small, whole dump: cudaview catch COMMAND"
    before: true
    pattern: 'internal-error: .*m_num_devices > 0'
    fatal: true
    tested: real
  dump-empty:
    severity: error
    summary: The dump is empty
    cause: The process was killed, or the disk was full, before the driver wrote anything.
    fix: "Check the space with df, and rerun: cudaview catch COMMAND"
    before: true
    pattern: 'Failed to read core file: .*mmap\(\) failed'
    tested: real
  dump-being-written:
    severity: error
    summary: The dump is still being written
    fix: Wait until that process ends, or prints "All done". Do not kill it.
    before: true
    tested: real
  dump-corrupt:
    severity: error
    summary: The dump's tables are damaged
    fix: *again
    before: true
    pattern: 'Failed to read core file'
    tested: real
  dump-memory-missing:
    severity: warning
    summary: The dump claims memory that the file does not hold
    cause: cuda-gdb opens it with no warning. Values read from that memory may be wrong.
    fix: *again
    before: true
    tested: real
  dump-compressed:
    severity: note
    summary: The dump is compressed, which cuda-gdb cannot read, so a copy was unpacked
    fix: "To unpack it for good: gzip -dc DUMP > gpu.core"
    before: true
    tested: real
  dump-no-space:
    severity: error
    summary: There is no room to unpack the compressed dump
    fix: "Name a larger disk: export TMPDIR=FOLDER"
    before: true
    tested: simulated
  dump-host-core:
    severity: error
    summary: This is a host core, which holds no GPU state
    fix: "Open it beside its GPU dump: cudaview --host-core CORE --program PROGRAM DUMP"
    before: true
    pattern: 'is not a core dump'
    tested: real
  faulting-warp-exited:
    severity: warning
    summary: The faulting warp had exited, so the guilty thread is not known
    cause: cuda-gdb 13.2 crashes on such a dump, 12.9 focuses an innocent warp, and 12.4 finds no exception.
    fix: "Rebuild with: nvcc -Xptxas --make-errors-visible-at-exit"
    before: true
    pattern: 'after the warp has exited|No CUDA focus could be set'
    source: console
    tested: real
  memory-not-captured:
    severity: note
    summary: That memory is not in the dump
    cause: A skipped address and a wild one give the same error, so this does not prove that the pointer is bad.
    fix: "To keep global memory: cudaview catch --memory COMMAND"
    pattern: 'not available in this corefile|CUDBG_ERROR_MISSING_DATA|requested constbank .* is not valid'
    tested: real

The debugger:
  debugger-missing:
    severity: error
    summary: No cuda-gdb was found
    fix: "Name it with --gdb PATH, or install it: micromamba create -p ~/cuda-gdb -c conda-forge cuda-gdb"
    before: true
    tested: simulated
  debugger-cannot-start:
    severity: error
    summary: cuda-gdb does not start
    cause: It may lack a library, or be a wrapper script without its programs.
    fix: &install "Install one that needs nothing else: micromamba create -p ~/cuda-gdb -c conda-forge cuda-gdb"
    before: true
    pattern: 'cuda-gdb\S*: error while loading shared libraries'
    fatal: true
    tested: simulated
  debugger-python:
    severity: note
    summary: cuda-gdb's own Python does not start with this environment
    cause: cudaview needs no Python inside cuda-gdb, and tells it to ignore these variables.
    fix: "For cuda-gdb by itself: unset PYTHONHOME PYTHONPATH"
    before: true
    pattern: "Python not initialized|No module named 'encodings'"
    tested: real
  debugger-is-plain-gdb:
    severity: warning
    summary: This debugger is not cuda-gdb, so it cannot see a GPU
    fix: *install
    before: true
    tested: simulated
  debugger-chosen:
    severity: note
    summary: Another cuda-gdb than the first one found is used
    fix: "To choose for yourself: --gdb PATH"
    before: true
    tested: real
  debugger-old:
    severity: warning
    summary: This cuda-gdb has crashes that later releases fixed
    cause: 12.3 fixed detaching and dumps with no valid warp. 12.4 fixed attaching on newer Intel CPUs, and a crash at exit.
    fix: *install
    before: true
    pattern: 'internal-error: (switch_to_thread_1|set_block_compunit_symtab)'
    fatal: true
    tested: simulated
  cubin-too-new:
    severity: warning
    summary: The GPU code is newer than this cuda-gdb
    cause: Before 12.4 it refuses such code. Up to 12.7 it warns, and may misread it.
    fix: *install
    before: true
    pattern: 'unknown ABI version'
    tested: real
  exception-too-new:
    severity: warning
    summary: This cuda-gdb does not know the exception, and calls it "Device Unknown Exception"
    fix: "cudaview explain DUMP names it. A newer cuda-gdb does too."
    before: true
    pattern: 'unhandled device exception \(\d+\)'
    tested: real
  driver-mismatch:
    severity: warning
    summary: This cuda-gdb does not match the driver or the GPU
    cause: Some mixes work. In the others cuda-gdb kills the program as CUDA starts. Release 13 dropped Maxwell, Pascal and Volta.
    fix: "Install the release that nvidia-smi names: micromamba create -p ~/cuda-gdb -c conda-forge cuda-gdb=VERSION"
    before: true
    pattern: 'Incompatible CUDA driver version|CUDA driver is not compatible|cannot be used for debugging|CUDBG_ERROR_INCOMPATIBLE_'
    tested: simulated
  disassembler-missing:
    severity: warning
    summary: cuobjdump or nvdisasm is missing, so kernels cannot be stepped or disassembled
    fix: "Put both on PATH: micromamba create -p ~/cuda-gdb -c conda-forge cuda-gdb cuda-cuobjdump cuda-nvdisasm"
    before: true
    pattern: 'cuobjdump not found|Failed to (spawn|cleanup) cuobjdump|cuobjdump .{0,40}failed|Cannot disassemble instruction'
    tested: real
  disassembly-failed:
    severity: warning
    summary: The dump's code could not be disassembled, so instructions and addresses are missing
    fix: "Each nvdisasm on PATH is tried. A V100 needs one from CUDA 12; for a new GPU: pip install --upgrade nvidia-cuda-nvdisasm"
    tested: real
  tmpdir-unusable:
    severity: warning
    summary: cuda-gdb cannot use the temporary folder
    cause: It unpacks every cubin into $TMPDIR/cuda-dbg.
    fix: "export TMPDIR=$(mktemp -d -p /var/tmp)"
    before: true
    pattern: '(Error creating|Unable to create) temporary directory|Failed to create session directory|was not cleaned up'
    tested: real
  device-locked:
    severity: error
    summary: Another cuda-gdb has locked the GPU
    cause: Before 12.0, a session locks every GPU that it can see.
    fix: "Give each session its own: export CUDA_VISIBLE_DEVICES=1"
    pattern: 'failed to grab the lock file|is already using device'
    tested: simulated
  login-shell:
    severity: note
    summary: The login shell cannot start programs, so cudaview uses /bin/sh
    fix: "For cuda-gdb by itself: export SHELL=/bin/sh"
    before: true
    tested: real
  server-mismatch:
    severity: error
    summary: cuda-gdb and cuda-gdbserver are of different releases
    fix: "Run cuda-gdb where the GPU is: cudaview --ssh HOST ./app"
    pattern: 'not compatible with cuda-gdbserver version|Could not open /proc/0/status'
    tested: simulated

The program:
  no-device-debug-info:
    severity: warning
    summary: The kernels were built with neither -G nor -lineinfo, so they have no lines and no variables
    cause: A breakpoint on a kernel's line is accepted, and is never hit.
    fix: "nvcc -g -G, or in CMake: target_compile_options(app PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-G>). -lineinfo gives lines alone, at full speed."
    before: true
    tested: real
  lineinfo-only:
    severity: note
    summary: The kernels were built with -lineinfo, so they have lines and arguments, but no locals
    fix: "nvcc -g -G, or in CMake: target_compile_options(app PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-G>)"
    before: true
    tested: real
  source-stale:
    severity: warning
    summary: The source has changed since the build, so lines may be off
    fix: Rebuild, or check out the source that was built.
    before: true
    pattern: 'Source file is more recent than executable'
    tested: real
  source-missing:
    severity: warning
    summary: The source is not where it was built
    fix: "Say where it is now: --source-map OLD=NEW"
    before: true
    tested: real
  kernels-in-child-process:
    severity: warning
    summary: The kernels probably run in a child process, which cuda-gdb does not follow
    sure: likely
    fix: Give the launcher to `cudaview --launch LAUNCHER PROGRAM`, or use `cudaview attach`, or `cudaview catch COMMAND`. For vLLM, set VLLM_ENABLE_V1_MULTIPROCESSING=0.
    before: true
    pattern: 'Unable to follow child process'
    tested: real
  no-child-used-cuda:
    severity: warning
    summary: No process of the script was seen to load CUDA, so only the script itself was debugged
    cause: cudaview sees that through a folder at the front of LD_LIBRARY_PATH, which a script can replace.
    fix: "Keep it first: export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:FOLDER. Or start the program with `exec`."
    tested: real
  child-crashed:
    severity: warning
    summary: The shell has reported the crash of a child
    fix: If it did not stop in the debugger, debug that program directly, or start it with `exec`.
    pattern: '(?m)^(.{1,300}: line \d+: +\d+ (Segmentation fault|Aborted|Bus error|Illegal instruction) |(Segmentation fault|Aborted|Bus error)( \(core dumped\))?\r?$)'
    source: program
    tested: real
  program-cannot-start:
    severity: error
    summary: The program ended before it reached main
    cause: Its output has the reason. Status 127 usually means a missing library.
    fix: "ldd PROGRAM | grep 'not found'"
    pattern: 'During startup program (exited|terminated)'
    tested: real
  breakpoint-never-resolved:
    severity: warning
    summary: A breakpoint never found its code
    action: break-on-launch
    fix: Check the name, and that the kernel is launched.
    tested: real
  breakpoint-condition:
    severity: warning
    summary: A breakpoint's condition cannot be evaluated
    cause: It is checked only when the kernel loads, and may name only what is in scope there.
    action: correct-condition
    pattern: 'Error in testing (CUDA )?(breakpoint )?condition'
    tested: real
  condition-hides-breakpoint:
    severity: note
    summary: Warps may pass a breakpoint unseen, since another one in the same kernel has a condition
    cause: When warps stand at two breakpoints at once, cuda-gdb tests only one. If its condition is false, all go on.
    fix: To be sure of every warp, give that condition a run of its own.
    tested: real
  launches-not-counted:
    severity: warning
    summary: A breakpoint that waits for one launch has stopped, though which launch this is cannot be told
    cause: Launches are counted only in a kernel, and only from the start of a run or while there has been none.
    fix: Set the breakpoint in a kernel before the program is run.
    tested: real
  log-full:
    severity: warning
    summary: The log is full, so later threads have no row
    cause: It holds 200,000 rows of one run.
    fix: Give the log point a condition or a launch, and run again.
    tested: real
  launch-out-of-resources:
    severity: warning
    summary: A launch asked for more registers than an SM has
    cause: -G turns optimisation off, so a kernel can need more registers than in its normal build.
    fix: "Use -lineinfo, or -G on one file, or cap the registers: nvcc -maxrregcount=64"
    pattern: 'too many resources requested for launch|LaunchOutOfResources|LAUNCH_OUT_OF_RESOURCES'
    source: program
    tested: simulated
  api-warning:
    severity: note
    summary: A CUDA call returned an error
    cause: Libraries probe and handle errors, so this need not be the bug.
    fix: "To stop at each, give cuda-gdb this command: set cuda api_failures stop"
    pattern: 'Cuda (\w+ )?API error detected: \w+ returned'
    tested: simulated
  stepping-divergent-lanes:
    severity: note
    summary: The lane in focus is not active, so a step runs the other lanes until it is
    action: run-until
    fix: "To step the active lanes instead, give cuda-gdb this command: set cuda step_divergent_lanes off"
    pattern: 'Stepping divergent CUDA threads'
    tested: simulated
  peers-time-out:
    severity: warning
    summary: A stop freezes this rank, and its peers may time out
    fix: "Raise the collective's timeout, and: export TORCH_NCCL_ENABLE_MONITORING=0"
    before: true
    pattern: 'Watchdog caught collective operation timeout|Heartbeat monitor timed out'
    source: program
    tested: simulated
  eager-loading:
    severity: note
    summary: CUDA_MODULE_LOADING=EAGER makes cuda-gdb read every kernel as CUDA starts, which can take minutes
    fix: unset CUDA_MODULE_LOADING
    before: true
    tested: simulated

The machine:
  no-gpu:
    severity: warning
    summary: No NVIDIA driver is loaded on this machine
    cause: Host code and dumps can still be debugged.
    fix: "Work where the GPU is: cudaview --ssh HOST ./app. In Docker, add --gpus all."
    before: true
    tested: real
  no-device:
    severity: error
    summary: The driver finds no GPU, so cuda-gdb has ended the program as CUDA started
    fix: "Check nvidia-smi and CUDA_VISIBLE_DEVICES. In Docker, add --gpus all, and under Slurm --gpus."
    pattern: 'CUDBG_ERROR_NO_DEVICE_AVAILABLE|^fatal: +No CUDA capable device was found'
    fatal: true
    tested: real
  backend-missing:
    severity: warning
    summary: The driver's debugger library, libcudadebugger.so.1, is missing or of another release
    cause: The program runs to its end, and no kernel breakpoint or exception stops it.
    fix: Install the whole driver. In a container, bind the library in beside libcuda.so.1; for Apptainer, add it to nvliblist.conf.
    before: true
    pattern: 'Could not find CUDA Debugger back-end'
    source: program
    tested: simulated
  ptrace-denied:
    severity: error
    summary: cuda-gdb is not allowed to trace the process
    fix: "Launch the program under cudaview, or as root: sysctl kernel.yama.ptrace_scope=0. In Docker, add --cap-add=SYS_PTRACE."
    before: true
    pattern: 'ptrace: Operation not permitted|already traced by process'
    tested: real
  mps:
    severity: warning
    summary: The Multi-Process Service is running
    cause: Its clients cannot be attached to. A launch waits until the other clients end, and one client's dump faults all of them.
    fix: "Use a GPU outside it: export CUDA_VISIBLE_DEVICES=N CUDA_MPS_PIPE_DIRECTORY=/nonexistent"
    before: true
    pattern: 'Attaching not possible|Failed to attach\. For more information'
    tested: simulated
  attach-incomplete:
    severity: warning
    summary: The GPU side of the process may not be attached
    sure: likely
    cause: CUDA must have started in it, and cuda-gdb must see the same TMPDIR, files and process ids.
    fix: "If it is in a container, go in too: cudaview --via 'docker exec -i NAME' attach"
    before: true
    pattern: 'Timed out waiting for the CUDA|Attach failed due to|driver has not initialized yet|different PID namespaces|does not support attaching'
    source: console
    tested: simulated
  attach-would-kill:
    severity: error
    summary: Attaching could kill the process
    cause: If the driver's back end refuses to start, cuda-gdb kills the process that it has attached to.
    fix: "Use the cuda-gdb that matches the driver, where the GPU can be seen. This needs no debugger: cudaview snap PID"
    before: true
    tested: real
  attach-ended-process:
    severity: error
    summary: A process has ended while cuda-gdb was attached to it, or just after
    fix: "Its own log may say why. To look without a debugger next time: cudaview snap PID"
    tested: real
  attach-stops-dumps:
    severity: warning
    summary: Attaching switches the driver's dumps off in that process
    cause: They may stay off after cuda-gdb has let go, so a later fault may leave none.
    fix: "To have them again, restart the job under `cudaview catch`, and look at it without a debugger: cudaview snap PID"
    before: true
    pattern: 'coredump is not supported with late attach'
    source: program
    tested: real
  attach-failed:
    severity: error
    summary: cuda-gdb could not finish attaching
    action: restart
    fix: "If it happens again, launch the program under cudaview. For a hang, start it with: cudaview catch COMMAND"
    pattern: 'Failed to attach in time'
    fatal: true
    tested: real
  display-gpu:
    severity: warning
    summary: A GPU drives a display, so its watchdog forbids attaching
    cause: cuda-gdb also blames X for any other failure to start CUDA.
    fix: "Launch in place of attaching, or use another GPU: export CUDA_VISIBLE_DEVICES=N"
    before: true
    pattern: 'used for display|watchdogged GPU|X is running on all devices|DEVICES_WATCHDOGGED'
    tested: simulated
  wsl:
    severity: warning
    summary: WSL limits GPU debugging
    fix: 'In an elevated Windows prompt: reg add "HKLM\SOFTWARE\NVIDIA Corporation\GPUDebugger" /v EnableInterface /t REG_DWORD /d 1'
    before: true
    pattern: 'EnableInterface'
    tested: simulated
  platform-forbids-debugging:
    severity: warning
    summary: This platform may forbid GPU debugging
    sure: likely
    fix: Ask an administrator for the debug group on Jetson, debugging on a vGPU, or devtools mode under confidential computing.
    before: true
    pattern: 'The CUDA driver initialization failed|\[CUDA Debugging is disabled\]'
    source: console
    tested: simulated

Dump variables:
  coredump-variable-unknown:
    severity: warning
    summary: A dump variable is misspelt, or this driver does not know it
    cause: The driver ignores it without a word.
    fix: "Let cudaview set them: cudaview catch COMMAND"
    before: true
    tested: simulated
  coredump-flag-unknown:
    severity: warning
    summary: The driver does not know a dump flag, and ignores it
    fix: "Let cudaview set them: cudaview catch COMMAND"
    before: true
    pattern: 'Ignoring unknown coredump flag'
    source: program
    tested: simulated
  coredump-variables-conflict:
    severity: warning
    summary: The dump variables cannot give a dump as they are
    fix: "Let cudaview set them: cudaview catch COMMAND"
    before: true
    tested: simulated
  coredump-under-debugger:
    severity: note
    summary: The driver writes no dump while a debugger is attached
    action: save-dump
    fix: "For a dump with no debugger: cudaview catch COMMAND"
    before: true
    tested: simulated
  coredump-path:
    severity: warning
    summary: Dumps may be lost where they are to be written
    fix: "export CUDA_COREDUMP_FILE=/var/tmp/core.%h.%p"
    before: true
    tested: simulated
  coredump-too-thin:
    severity: note
    summary: These dump flags drop the kernel's arguments
    fix: export CUDA_COREDUMP_GENERATION_FLAGS=skip_global_memory,skip_nonrelocated_elf_images
    before: true
    tested: simulated
  coredump-skip-abort:
    severity: warning
    summary: With skip_abort, a program may go on after its dump as if nothing had happened
    fix: "Leave it out, and stop a large host core with: ulimit -c 0"
    before: true
    tested: simulated

Failures in a session:
  crash-listing-threads:
    severity: error
    summary: cuda-gdb crashed while it unwound a stack
    cause: 13.2 does so on `info threads` in a dump, and 12.2 on GPU code that is newer than itself.
    action: restart
    fix: Avoid `info threads`. cudaview lists the host's threads without it.
    pattern: '^Recursive internal problem|internal-error: cuda_frame_prev_pc'
    fatal: true
    tested: real
  crash-leaving-dump:
    severity: error
    summary: cuda-gdb crashed as it closed a dump
    cause: Before 13, detach, run and a second target do that.
    action: restart
    fix: Open each dump in a cudaview of its own.
    pattern: 'internal-error: remove_objfile'
    fatal: true
    tested: real
  stack-wrecked:
    severity: warning
    summary: cuda-gdb has lost the GPU's stack
    cause: Loading a program after a dump does that.
    fix: "Name the program at the start: cudaview --host-core CORE --program PROGRAM DUMP"
    pattern: '^#0 +<unavailable> in \?\? \(\)'
    source: console
    tested: real
  crash-reading-variable:
    severity: error
    summary: cuda-gdb crashed while it read a variable
    cause: The debug information probably names a register that cuda-gdb does not know.
    action: restart
    fix: Leave that variable out. After a restart, cudaview reads variables one by one, and skips any that crashes cuda-gdb.
    pattern: 'regcache\.c:\d+: internal-error'
    fatal: true
    tested: simulated
  backend-died:
    severity: error
    summary: The driver's debugger back end has failed
    action: restart
    fix: "If it happens again, take a dump with no debugger: cudaview catch COMMAND"
    pattern: 'crash from the CUDA backend|cannot be further debugged|=CUDBG_ERROR_COMMUNICATION_FAILURE|driver has hit an internal error|backend has encountered an error'
    fatal: true
    tested: real
  backend-error:
    severity: warning
    summary: The driver's debugger back end reported an internal error, so what it says of the GPU may be wrong
    action: restart
    fix: "On WSL, see the entry `wsl`. If it happens on a dump, check that: cudaview doctor DUMP"
    pattern: '(=|fatal: )CUDBG_ERROR_INTERNAL'
    tested: real
  run-never-stopped:
    severity: error
    summary: cuda-gdb has lost control of the program, and will report no stop
    action: restart
    fix: If it happens again, try the cuda-gdb that matches the driver.
    tested: real
  link-lost:
    severity: error
    summary: The link to the other machine is lost
    cause: cuda-gdb ends there by itself. A program that it attached to keeps running.
    action: reconnect
    tested: real
  target-not-loaded:
    severity: error
    summary: cuda-gdb cannot load the target
    fix: "Look for the cause: cudaview doctor TARGET"
    tested: real
  debugger-internal-error:
    severity: error
    summary: cuda-gdb hit an internal error
    action: restart
    fix: &newer A newer cuda-gdb may not have this bug.
    pattern: '^\S+:\d+: internal-error: '
    fatal: true
    tested: real
  debugger-crashed:
    severity: error
    summary: cuda-gdb crashed
    action: restart
    fix: *newer
    pattern: '^Fatal signal: |^A fatal error internal to GDB|^cuda-gdb has received a SIG'
    fatal: true
    tested: real
  debugger-ended:
    severity: error
    summary: cuda-gdb has ended
    action: restart
    tested: real
