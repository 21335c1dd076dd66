"""What each column holds, and how it becomes a network's inputs."""
