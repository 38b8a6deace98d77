"""The back end for Docker and Podman, through the Docker API."""
