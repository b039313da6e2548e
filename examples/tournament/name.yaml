name: project-name
description: Invent names for a project, let them compete, and write down the best.
initial: pick

inputs:
  - name: project
    description: What is being named.
    default: a library that retries HTTP requests

states:
  pick:
    type: round_robin
    label: Pick a name
    model: claude-haiku-4-5
    generate:
      prompt: Short names for {{ project }}.
      count: 4
    criterion: Which name is easier to remember, and says more about {{ project }}?
    swapMode: all
    on: { decided: save, tie: no-winner }

  save:
    type: script
    label: Write it down
    script: printf '%s\n' "{{ pick.winner.text }}" | tee NAME.txt
    on: { done: named }

  named:
    type: end
    message: The project is called {{ save.stdout }}.

  no-winner:
    type: end
    outcome: failure
    message: No name stood out.
