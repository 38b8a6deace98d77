# System packages, Python and pip packages, shared by every task that needs the same.
# Inputs: system-packages.txt, python-version.txt, requirements.txt, setup.sh.
ARG PARENT
FROM $PARENT
RUN --mount=type=bind,target=/inputs bash /inputs/build.sh
