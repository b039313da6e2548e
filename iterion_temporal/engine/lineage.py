"""What a sub-bot inherits from the run that starts it."""

from ..lang.ir import Json, JsonObject, Program, Secret, Subbot
from ..secrets import placeholder
from .setup import Launch, MergeOptions, Setup


def launch_of_child(parent: Launch, setup: Setup, node: Subbot, inputs: JsonObject) -> Launch:
    names = _names_in_child(parent.program, node)

    def renamed(value: Json) -> Json:
        for old, new in names.items() if isinstance(value, str) else ():
            value = value.replace(placeholder(old), placeholder(new))
        return value

    # A run that must leave the user's checkout alone does not reach it through a child either.
    may_merge = bool(setup.worktree) or (parent.merge.auto and parent.merge.into != "none")
    merges = may_merge and (node.auto_merge or not node.isolated)
    return Launch(
        program=program_of_child(parent.program, node),
        inputs={key: renamed(value) for key, value in inputs.items() if value is not None},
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
    names = _names_in_child(parent, node)
    secrets = {names[name]: inherited(secret) for name, secret in parent.secrets.items()}
    return program.model_copy(
        update={
            "subbots": parent.subbots if nested else {},
            "worktree": "auto" if node.isolated else "none",
            "secrets": secrets | program.secrets,
        }
    )


def _names_in_child(parent: Program, node: Subbot) -> dict[str, str]:
    """A secret gets another name if the child uses its own for another value, or other limits."""
    own, names = parent.subbots[node.source].secrets, {}
    for name, secret in parent.secrets.items():
        names[name] = name
        if name in own and inherited(own[name]) != inherited(secret):
            while names[name] in own or names[name] in parent.secrets:
                names[name] = f"outer_{names[name]}"
    return names


def inherited(secret: Secret) -> Secret:
    """Its limits hold in the child, which gets no file for it."""
    return Secret(value=secret.value, hosts=secret.hosts, sinks=secret.sinks)
