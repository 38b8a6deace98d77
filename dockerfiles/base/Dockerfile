# Debian with what grading needs: bash, git and patch.
ARG PARENT
FROM $PARENT
ENV PATH=/opt/python/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
ENV LANG=C.UTF-8
RUN --mount=type=bind,target=/inputs bash /inputs/build.sh
