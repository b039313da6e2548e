"""What a sub-bot inherits from the run that starts it."""

from ..lang.ir import JsonObject, Program, Secret, Subbot
from .setup import Launch, MergeOptions, Setup


def launch_of_child(parent: Launch, setup: Setup, node: Subbot, inputs: JsonObject) -> Launch:
    # A run that must leave the user's checkout alone does not reach it through a child either.
    may_merge = bool(setup.worktree) or (parent.merge.auto and parent.merge.into != "none")
    merges = may_merge and (node.auto_merge or not node.isolated)
    return Launch(
        program=program_of_child(parent.program, node),
        inputs={key: value for key, value in inputs.items() if value is not None},
        folder=setup.work_dir,
        permissions=parent.permissions,
        sandbox=parent.sandbox or ("auto" if setup.sandboxed else ""),
        merge=MergeOptions(into=node.merge_into, strategy=node.merge_strategy, auto=merges),
        hand_back=parent.hand_back,
    )


def program_of_child(parent: Program, node: Subbot) -> Program:
    program = parent.subbots[node.source]
    nested = any(isinstance(other, Subbot) for other in program.nodes.values())
    # The child shares the environment, so it must know which values to keep out of sight.
    secrets = dict(program.secrets)
    for name, secret in parent.secrets.items():
        while name in secrets and secrets[name].value != secret.value:
            name = f"outer_{name}"
        secrets.setdefault(name, inherited(secret))
    return program.model_copy(
        update={
            "subbots": parent.subbots if nested else {},
            "worktree": "auto" if node.isolated else "none",
            "secrets": secrets,
        }
    )


def inherited(secret: Secret) -> Secret:
    """Its limits hold in the child, which gets no file for it."""
    return Secret(value=secret.value, hosts=secret.hosts, sinks=secret.sinks)
