"""A client of `cudaview dap` that holds every message against the protocol's own schema."""

import base64
import importlib.util
import itertools
import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import jsonschema


@cache
def _validator(name):
    home = Path(importlib.util.find_spec("debugpy").origin).parent
    schema = json.loads(next(home.rglob("debugProtocol.json")).read_text())
    assert name in schema["definitions"], name
    return jsonschema.Draft4Validator({"definitions": schema["definitions"], "$ref": f"#/definitions/{name}"})


def validate(message):
    name = message.get("command", message.get("event"))
    is_error = message["type"] == "response" and not message["success"]
    _validator("ErrorResponse" if is_error else name[0].upper() + name[1:] + message["type"].title()).validate(message)
    return message


class Refused(Exception):
    pass


class Client:
    def __init__(self, *options, cwd=None, validates=True):
        argv, pipe = [sys.executable, "-m", "cudaview", "dap", *options], subprocess.PIPE
        self.process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, cwd=cwd)
        self.events, self.output, self._numbers = [], "", itertools.count(1)
        self._checked = validate if validates else lambda message: message
        self.abilities = self.ask("initialize", adapterID="cudaview")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        self.process.stdout.read()
        assert self.process.wait() <= 0
        assert "A bug in cudaview" not in self.output

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, command, arguments=None, is_valid=True):
        request = {"seq": next(self._numbers), "type": "request", "command": command, "arguments": arguments or {}}
        body = json.dumps(self._checked(request) if is_valid else request).encode()
        self.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        return request["seq"]

    def _receive(self):
        header = self.process.stdout.readline()
        assert header.startswith(b"Content-Length: ") and self.process.stdout.readline() == b"\r\n", header
        message = self._checked(json.loads(self.process.stdout.read(int(header[16:]))))
        if message["type"] == "event":
            self.events.append(message)
            self.output += message["body"]["output"] if message["event"] == "output" else ""
        return message

    def answer(self, number):
        while (message := self._receive()).get("request_seq") != number:
            pass
        if not message["success"]:
            assert "A bug in cudaview" not in message["message"]
            raise Refused(message["message"])
        return message.get("body")

    def ask(self, command, /, **arguments):
        return self.answer(self.send(command, arguments))

    def event(self, *names):
        """Gives the body of the first such event that has not been taken."""
        while not (found := next((each for each in self.events if each["event"] in names), None)):
            self._receive()
        self.events.remove(found)
        return found["body"] | {"event": found["event"]}

    def stop(self):
        self.stopped = self.event("stopped", "terminated")
        assert self.stopped["event"] == "stopped", self.output
        self.thread = self.stopped["threadId"]
        self.stack = self.ask("stackTrace", threadId=self.thread)["stackFrames"]
        return self.stopped["reason"], self.stack[0]["line"]

    def launch(self, **keys):
        self.ask("attach" if "attach" in keys else "launch", name="a test", type="cudaview", **keys)
        self.event("initialized")
        return self

    def break_at(self, path, *wanted):
        points = [{"line": each} if isinstance(each, int) else each for each in wanted]
        return self.ask("setBreakpoints", source={"path": str(path)}, breakpoints=points)["breakpoints"]

    def start(self):
        self.ask("configurationDone")
        return self.stop()

    def move(self, command, **more):
        self.ask(command, threadId=self.thread, **more)
        return self.stop()

    def under(self, parent):
        rows = self.ask("variables", variablesReference=parent["variablesReference"])["variables"]
        return {row["name"]: row for row in rows}

    def scopes(self, level=0):
        return {each["name"]: each for each in self.ask("scopes", frameId=self.stack[level]["id"])["scopes"]}

    def locals(self, level=0):
        return self.under(self.scopes(level)["Locals"])

    def evaluate(self, expression, context="repl"):
        return self.ask("evaluate", expression=expression, frameId=self.stack[0]["id"], context=context)

    def threads(self):
        return {each["name"]: each["id"] for each in self.ask("threads")["threads"]}

    def read(self, reference, count):
        found = self.ask("readMemory", memoryReference=reference, count=count)
        return base64.b64decode(found["data"]), found["unreadableBytes"]
