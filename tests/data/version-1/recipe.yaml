# A recipe of version 1, with most of its verbs and keys. Never change it.
version: 1
name: version 1
vars: {blocks: 2}
timeout: 5m
step_timeout: 60s
target: {demo: illegal-address, args: ["${blocks}"]}
on_exception:
  - backtrace
steps:
  - break: {at: "gather.cu:11", if: "threadIdx.x == 3"}
  - run
  - watch: i
  - next
  - stepi: 2
  - focus: {block: 1, thread: 101}
  - expect: {expr: i, equals: 357, stop: step}
  - delete: all
  - for_each: {of: lane, limit: 2, steps: [{print: threadIdx.x}]}
  - repeat: {times: 2, steps: [{echo: "turn ${i}"}]}
  - memory: {expr: table, type: float, shape: [2, 4]}
  - gdb: info cuda kernels
  - continue
  - expect: {exception: Warp Illegal Address, line: "gather.cu:3", finding: warp-illegal-address}
  - focus: fault
  - lanes: index
  - verdict
  - expect: {any_lane: index > 1024}
