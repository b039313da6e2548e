"""Bots for the tests of the service and the cluster."""

WHERE = """
    schema place:
      folder: string
      name: string

    tool where:
      command: `printf '{"folder": "%s", "name": "%s"}' "$(pwd -P)" "$(printenv WHO)"`
      output: place

    workflow whereabouts:
      entry: where
      where -> done
"""

# Each step adds a line to `log`. The second lasts until the file `go` exists, or two minutes.
HELD = """
    tool first:
      command: `echo first >> log`

    tool held:
      command: `echo held >> log; printenv WHO > holder; for i in $(seq 1200); do [ -e go ] && break; sleep 0.1; done`

    tool last:
      command: `echo last >> log`

    workflow holding:
      entry: first
      first -> held
      held -> last
      last -> done
"""

GATE = """
    schema verdict:
      ok: bool

    human approve:
      output: verdict

    workflow gated:
      entry: approve
      approve -> done
"""

FAILING = """
    tool broken:
      command: `exit 3`

    workflow failing:
      entry: broken
      broken -> done
"""


def logged(folder):
    """The steps of HELD that have started in `folder`."""
    log = folder / "log"
    return log.read_text().split() if log.exists() else []


def chain(*nodes, head="", settings=""):
    """A bot that runs the nodes in a row."""
    names = [node.split()[1].rstrip(":") for node in nodes]
    edges = "".join(f"  {a} -> {b}\n" for a, b in zip(names, [*names[1:], "done"], strict=True))
    return "\n".join([head, *nodes, f"workflow main:\n  entry: {names[0]}\n{settings}{edges}"])


def tool(name, command):
    return f"tool {name}:\n  command: `{command}`\n"
