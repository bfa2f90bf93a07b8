description: The router on 200 messages, 25 of each intent.
agent: router
role: cheap
# SmolLM2-135M-Instruct scored 0.66 ±0.07. Its lowest precision was 0.43, and its lowest recall 0.32.
floor: 0.55
min_precision: 0.3
min_recall: 0.15
