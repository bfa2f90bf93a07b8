"""What a CI job must do before it can run a lane: install the project and Proctor, and pass the agent its keys."""
