// Starts `cudaview dap` for each session. All else is done there.
const vscode = require("vscode");

exports.activate = (context) => {
  const createDebugAdapterDescriptor = (session) =>
    new vscode.DebugAdapterExecutable(vscode.workspace.getConfiguration("cudaview").get("path"), ["dap"], {
      cwd: session.workspaceFolder?.uri.fsPath,
    });
  context.subscriptions.push(vscode.debug.registerDebugAdapterDescriptorFactory("cudaview", { createDebugAdapterDescriptor }));
};
