set -euo pipefail

# A bootstrapped parent has these already.
if ! dpkg -s git patch ca-certificates > /dev/null 2>&1; then
    apt-get update -qq
    apt-get install -qqy --no-install-recommends git patch ca-certificates
    apt-get clean
    rm -rf /var/lib/apt/lists/*
fi

# A bootstrapped parent leaves out the manual pages, but Java's packages expect their folder.
mkdir -p /usr/share/man/man1
