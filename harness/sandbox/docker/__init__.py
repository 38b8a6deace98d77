"""The back end for Docker and Podman, through the Docker API. "Engine" means either of the two."""
