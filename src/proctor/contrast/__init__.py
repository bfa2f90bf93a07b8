"""Evidence of what a change does differently, from stored trials alone. Nothing here runs an agent or asks a model."""
