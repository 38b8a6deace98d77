jest --verbose --no-cache --noStackTrace
