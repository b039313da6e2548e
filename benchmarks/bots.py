"""The bots that the benchmarks run."""

MODEL = 'model: "anthropic/claude-sonnet-4-6"'


def _loop(node, passes=1):
    again = f"  step -> step as again({passes - 1})\n" * (passes > 1)
    return f"{node}\nworkflow bench:\n  entry: step\n  worktree: none\n{again}  step -> done\n"


def shell_steps(count):
    return _loop('tool step:\n  command: "echo {{loop.again.iteration}}"', count)


def model_calls(count, marker, extra=""):
    return _loop(f"prompt ask:\n  {marker}\nagent step:\n  {MODEL}\n  user: ask\n{extra}", count)


READER = model_calls(1, "@read@", "  tools: [read_file]\n")
GATE = _loop("human step:\n  min_answers: 1")
TOURNAMENT = _loop(
    f'tournament step:\n  {MODEL}\n  criterion: "@match@"\n  swap_mode: all\n'
    f"  candidates: [{', '.join(chr(34) + f'idea {n}' + chr(34) for n in range(8))}]"
)


def large_value(size):
    return f"""
tool make:
  command: `head -c {size} /dev/zero | tr '\\0' x`
tool count:
  command: `printf %s {{{{outputs.make.result}}}} | wc -c`
workflow bench:
  entry: make
  make -> count
  count -> done
"""


def items(count):
    return f"""
tool plan:
  command: `echo '{{"jobs": ['$(seq -s, {count})']}}'`
router each:
  mode: fan_out_each
  over: "{{{{outputs.plan.jobs}}}}"
tool work:
  command: `echo {{{{outputs.each.item}}}}`
  parallel_safe: true
compute gather:
  await: wait_all
  expr:
    count: "length(outputs.each.results)"
workflow bench:
  entry: plan
  plan -> each
  each -> work
  work -> gather
  gather -> done
"""


def long_source(lines):
    """Stages of 50 lines in the proportions of real bots: mostly prompts, then nodes and edges."""
    stages, declarations, edges = lines // 50, [], []
    for n in range(stages):
        guidance = "".join(
            f"  Rule {k}: keep the change to {{{{vars.topic}}}} small.\n" for k in range(22)
        )
        declarations.append(f"""
schema verdict{n}:
  ok: bool
  notes: string
  files: string[]

prompt task{n}:
  Round {{{{loop.fix{n}.iteration}}}}: {{{{input.notes}}}}
{guidance}
agent work{n}:
  {MODEL}
  user: task{n}
  output: verdict{n}
  tools: [read_file, grep, glob]
  tool_max_steps: 30

tool check{n}:
  command: `echo {{{{outputs.work{n}.files}}}}`
  output: verdict{n}

""")
        following = f"work{n + 1}" if n + 1 < stages else "done"
        edges.append(f"""  work{n} -> check{n}
  check{n} -> work{n} when not ok as fix{n}(2) with {{
    notes: "{{{{outputs.check{n}.notes}}}}"
  }}
  check{n} -> {following} with {{
    notes: "{{{{outputs.work{n}.notes}}}}"
  }}
""")
    header = 'vars:\n  topic: string = "parsing"\n'
    return f"{header}{''.join(declarations)}workflow bench:\n  entry: work0\n{''.join(edges)}"
