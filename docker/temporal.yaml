# Temporal's dynamic configuration.
system.enableActivityEagerExecution: [{value: true}]
history.transferProcessorMaxPollRPS: [{value: 10000}]
frontend.enableServerVersionCheck: [{value: false}]
