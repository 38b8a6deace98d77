# The repository at base_commit, installed.
# Inputs: history.pack, commit.txt, tags.txt, roots.txt, install.sh.
ARG PARENT
FROM $PARENT
WORKDIR /testbed
RUN --mount=type=bind,target=/inputs bash /inputs/build.sh
