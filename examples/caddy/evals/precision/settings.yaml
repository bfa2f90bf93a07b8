description: The router on 200 messages, 25 of each intent.
agent: router
role: cheap
min_precision: 0.3
min_recall: 0.1
