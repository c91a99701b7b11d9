// node client.js CUDAVIEW PROGRAM SOURCE DUMP GDB: debugs a kernel and opens a dump with VS Code's own test client.
const { DebugClient } = require("@vscode/debugadapter-testsupport");
const [adapter, program, path, core, gdb] = process.argv.slice(2);

async function session(work) {
  const client = new DebugClient(adapter, "dap", "cudaview");
  client.defaultTimeout = 120000;
  await client.start();
  await work(client);
  await client.stop();
}

async function lanesOf(client, frame, name) {
  const under = async (parent) => (await client.variablesRequest(parent)).body.variables;
  const { scopes } = (await client.scopesRequest({ frameId: frame.id })).body;
  const { variablesReference } = (await under(scopes[0])).find((each) => each.name === name);
  return (await under({ variablesReference })).map((each) => each.value);
}

(async () => {
  await session(async (client) => {
    const atLine = client.assertStoppedLocation("breakpoint", { path, line: 12 });
    const configured = client.waitForEvent("initialized").then(async () => {
      await client.setBreakpointsRequest({ source: { path }, breakpoints: [{ line: 12 }] });
      await client.configurationDoneRequest();
    });
    await Promise.all([client.launch({ program, args: ["2"], gdb }), configured, atLine]);
    const [{ id: threadId }] = (await client.threadsRequest()).body.threads;
    const [stack] = await Promise.all([client.assertStoppedLocation("step", { line: 13 }), client.nextRequest({ threadId })]);
    console.log((await lanesOf(client, stack.body.stackFrames[0], "index"))[0]);
  });
  await session(async (client) => {
    const atFault = client.assertStoppedLocation("exception", { line: 3 });
    const [stack] = await Promise.all([atFault, client.configurationSequence(), client.launch({ core, gdb })]);
    console.log((await lanesOf(client, stack.body.stackFrames[0], "index")).filter((each) => each.includes("◂")).length);
  });
})();
