"""Checks the worker against the description that it serves: every method, parameter and reply."""

import json
import os
import re
import socket
import subprocess
import time

INTERFACE = "io.pinfold.Sessions"
UPGRADING = {"Run", "Attach", "Exec"}
STREAMING = {"GetTranscript", "WatchEvents", "ReadAudit"}

# The worker reads parameters in order, and this name is both sent last and sorted last. So if it
# is the one that is refused, all the others were accepted, and yet the method has not run.
UNKNOWN = "~unknown"


def send(method, parameters, **flags):
    """Returns the first answer to a call."""
    with socket.socket(socket.AF_UNIX) as worker:
        worker.connect(f"{os.environ['XDG_RUNTIME_DIR']}/pinfold/control")
        worker.sendall(json.dumps({"method": method, "parameters": parameters, **flags}).encode() + b"\0")
        received = b""
        while b"\0" not in received:
            more = worker.recv(1 << 16)
            assert more, f"{method} was not answered"
            received += more
    return json.loads(received.split(b"\0")[0])


def ask(method, parameters):
    return send(f"{INTERFACE}.{method}", parameters, upgrade=method in UPGRADING, more=method in STREAMING)


# A type is a pair: ("?", type), ("[]", type), ("[string]", type), ("struct", fields), ("enum", words),
# or a built-in type's name and None.
def parse_type(tokens):
    token = tokens.pop(0)
    if token in ("?", "[]", "[string]"):
        return token, parse_type(tokens)
    if token != "(":
        return types[token] if token[0].isupper() else (token, None)
    members = {}
    while (name := tokens.pop(0)) != ")":
        members[name] = None
        if tokens[0] == ":":
            tokens.pop(0)
            members[name] = parse_type(tokens)
    return ("enum", list(members)) if None in members.values() else ("struct", members)


description = send("org.varlink.service.GetInterfaceDescription", {"interface": INTERFACE})
text = re.sub(r"#.*", "", description["parameters"]["description"])
tokens = re.findall(r"\[string\]|\[\]|[\w.]+|[?():]", text)[2:]
types, methods, errors = {}, {}, {}
while tokens:
    keyword, name = tokens.pop(0), tokens.pop(0)
    if keyword == "method":
        methods[name] = parse_type(tokens), parse_type(tokens)
    else:
        {"type": types, "error": errors}[keyword][name] = parse_type(tokens)

structs_seen = set()


def check_value(value, described, where):
    kind, inner = described
    if kind == "?":
        if value is not None:
            check_value(value, inner, where)
    elif kind == "[]":
        assert type(value) is list, f"{where} is {value!r}"
        for item in value:
            check_value(item, inner, where + "[]")
    elif kind == "[string]":
        for item in value.values():
            check_value(item, inner, where + "[string]")
    elif kind == "struct":
        assert type(value) is dict, f"{where} is {value!r}"
        assert set(value) <= set(inner), f"{where} has {set(value) - set(inner)}, which is not described"
        structs_seen.add(id(inner))
        for name, field in inner.items():
            check_value(value.get(name), field, f"{where}.{name}")
    elif kind == "enum":
        assert value in inner, f"{where} is {value!r}"
    else:
        allowed = {"string": [str], "int": [int], "float": [int, float], "bool": [bool], "object": [dict]}
        assert type(value) in allowed[kind], f"{where} is {value!r}, and is described as {kind}"


def structs_in(described, where):
    """Yields the fields of each struct that a value of this type can hold, and where it is."""
    kind, inner = described
    if kind == "struct":
        yield inner, where
        for name, field in inner.items():
            yield from structs_in(field, f"{where}.{name}")
    elif kind in ("?", "[]", "[string]"):
        yield from structs_in(inner, where)


called, errors_seen = set(), set()


def call(method, **parameters):
    answer = ask(method, parameters)
    assert "error" not in answer, f"{method}: {answer}"
    check_value(answer["parameters"], methods[method][1], method)
    called.add(method)
    return answer["parameters"]


def fails(error, method, **parameters):
    answer = ask(method, parameters)
    assert answer.get("error") == f"{INTERFACE}.{error}", f"{method}: {answer}"
    check_value(answer["parameters"], errors[error], error)
    errors_seen.add(error)


def finished(script, **options):
    session = call("CreateSession", workspace=here, command=["sh", "-ec", script], options=options)["id"]
    assert call("Wait", session=session)["session"]["exit_code"] == 0
    return session


def until(found):
    while not (result := found()):
        time.sleep(0.02)
    return result


def check_replies():
    """Calls every method with success, so that every struct in a reply is seen at least once."""
    call("Hello", protocol=1)
    call("Diagnose", context=context)
    call("WatchEvents")
    call("Why", context=context, subject="README")
    call("Run", context=context, command=["true"])

    manifest = os.path.expanduser("~/m.yaml")
    governed = call("CreateSession", workspace=here, command=["cat"], options={"manifest": manifest})["id"]
    edit = {"tool_name": "Write", "cwd": here, "tool_input": {"file_path": "new", "content": ""}}
    for answer in "Reject", "Approve":
        gate = ["pinfold", "exec", governed, "--", "/run/pinfold-session/pinfold-gate"]
        hook = subprocess.Popen(gate, stdin=subprocess.PIPE)
        hook.stdin.write(json.dumps(edit).encode())
        hook.stdin.close()
        call(answer, request=until(lambda: call("ListApprovals")["approvals"])[0]["id"])
        hook.wait()
    call("Terminate", session=governed)

    running = call("CreateSession", workspace=here, command=["cat"])["id"]
    call("SendPrompt", session=running, text="hello")
    call("GetOutput", session=running, wait_seconds=50.0)
    call("Allow", host="example.com", session=running)
    call("Publish", port="4000", session=running)
    call("Exec", session=running, command=["true"])
    call("Inspect", session=running)
    call("ListSessions", all=True)
    call("Attach", session=running)
    call("Terminate", session=running)
    call("GetTranscript", session=running)

    asked = {"workspace": here, "profile": "claude", "prompt": "go", "close": True}
    call("GetOutput", session=call("CreateSession", context=context, **asked)["id"], until="ended", wait_seconds=50.0)

    finished("echo a >.envrc; echo {} >.mcp.json")
    call("ListHeld", workspace=here, diff=True)
    call("KeepHeld", context=context, paths=[".envrc"])
    call("DropHeld", workspace=here, all=True)

    with open(".gitignore", "w") as ignored:
        ignored.write("node_modules\n")
    work = "echo more >>README; git commit -qam more; echo a >new; mkdir node_modules; touch node_modules/a"
    review = finished(work, review=True)
    call("GetDiff", session=review)
    call("Apply", session=review)
    call("Discard", session=finished("echo b >other", review=True))

    wrecker = finished("git commit -qm gone --allow-empty; rm README node_modules/a; mv node_modules old", checkpoints=True)
    call("GetHistory", session=wrecker)
    call("GetDiff", session=wrecker, turn=1)
    call("Undo", session=wrecker, expected=call("Undo", session=wrecker, dry_run=True)["digest"])
    call("Redo", context=context)

    call("Allow", workspace=here, host="example.net", everywhere=True)
    call("ListGrants", workspace=here)
    call("Revoke", workspace=here, subject="example.net")

    with open(".pinfold.toml", "w") as project:
        project.write("description = 'mine'\n")
    call("TrustProject", workspace=here)
    call("ReadAudit")
    call("VerifyAudit")
    call("Prune", older_than="1h")

    fails("NoSuchSession", "Inspect", session="nothing")
    fails("Refused", "CreateSession", workspace="/", command=["true"])
    fails("CannotExecute", "CreateSession", workspace=here, command=["no-such-program"])

    assert called == set(methods), f"never called: {set(methods) - called}"
    assert errors_seen == set(errors), f"never seen: {set(errors) - errors_seen}"
    for method, (_, reply) in methods.items():
        for fields, where in structs_in(reply, method):
            assert id(fields) in structs_seen, f"no reply had {where}"


def example(described, name=None):
    """Returns a value of this type, with every optional part present."""
    kind, inner = described
    if kind == "?":
        return example(inner, name)
    if kind == "[]":
        return [example(inner)]
    if kind == "[string]":
        return {"NAME": example(inner)}
    if kind == "struct":
        return {name: example(field, name) for name, field in inner.items()}
    if kind == "enum":
        return inner[0]
    return {"string": "1G" if name == "memory" else "1", "int": 1, "float": 1.5, "bool": False}[kind]


def objection(method, parameters):
    """Returns why the parameters are invalid, or None if they are not."""
    answer = ask(method, parameters)
    if answer.get("error") == "org.varlink.service.InvalidParameter":
        return answer["parameters"]["parameter"]


def check_parameter(described, where, objection_to):
    """`objection_to` puts a value in this parameter's place, among valid others."""
    kind, inner = described
    if kind == "?":
        return check_parameter(inner, where, objection_to)
    wrong = "text" if kind == "bool" else True
    assert objection_to(wrong), f"{where} is not read: it takes {wrong!r}"
    if kind == "[]":
        check_parameter(inner, where + "[]", lambda item: objection_to([item]))
    elif kind == "enum":
        listed = re.findall(r"`(\w+)`", objection_to("~").partition("expected")[2])
        assert set(listed) == set(inner), f"{where} takes {listed}"
    elif kind == "struct":
        whole = example(described)
        assert not objection_to(whole), f"{where}: {objection_to(whole)}"
        for name, field in inner.items():
            check_parameter(field, f"{where}.{name}", lambda value, name=name: objection_to({**whole, name: value}))
            without = {other: value for other, value in whole.items() if other != name}
            is_optional = not objection_to(without)
            assert is_optional or field[0] != "?", f"{where}.{name} is needed, and is described as optional"
        # A struct that refuses unknown fields lists those that it knows.
        if refusal := objection_to({**whole, "~": 1}):
            listed = re.findall(r"`(\w+)`", refusal.partition("expected")[2])
            assert set(listed) == set(inner), f"{where} takes {listed}"


def check_parameters(method, described):
    fields = described[1]
    whole = example(described)

    def objection_to(parameters):
        refusal = objection(method, {**parameters, UNKNOWN: 1})
        return None if refusal and UNKNOWN in refusal else refusal

    # A client of any later version must be able to ask for ours, so Hello ignores what is unknown.
    if method != "Hello":
        refusal = objection(method, {**whole, UNKNOWN: 1})
        assert refusal and UNKNOWN in refusal, f"{method}: {refusal}"
        listed = re.findall(r"`(\w+)`", refusal.partition("expected")[2])
        assert set(listed) == set(fields), f"{method} takes {listed}"
    for name, field in fields.items():
        check_parameter(field, f"{method}.{name}", lambda value, name=name: objection_to({**whole, name: value}))

    needed = {name: whole[name] for name, field in fields.items() if field[0] != "?"}
    assert not objection(method, needed), f"{method}: {objection(method, needed)}"
    for name in needed:
        without = {other: value for other, value in needed.items() if other != name}
        assert objection(method, without), f"{method}.{name} is optional, and is described as needed"


here = os.getcwd()
context = {"directory": here, "environment": dict(os.environ)}
check_replies()
for method, (parameters, _) in methods.items():
    check_parameters(method, parameters)
