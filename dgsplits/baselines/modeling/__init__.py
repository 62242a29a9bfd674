"""The network that a run trains, and its inputs."""
