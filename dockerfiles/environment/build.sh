set -euo pipefail

mapfile -t packages < /inputs/system-packages.txt
python=$(< /inputs/python-version.txt)

if [[ $python || ${#packages[@]} -gt 0 ]]; then
    apt-get update -qq
    [[ $python ]] && packages+=(python3-venv)
    # Whoever asks for a compiler beside Python wants to build extensions.
    [[ $python && " ${packages[*]} " =~ \ (gcc|g\+\+|clang|build-essential)\  ]] && packages+=(python3-dev)
    apt-get install -qqy --no-install-recommends -o Dpkg::Options::=--force-unsafe-io "${packages[@]}"
    apt-get clean
    rm -rf /var/lib/apt/lists/*
fi

if [[ $python ]]; then
    if [[ $(/usr/bin/python3 -V). == "Python $python".* ]]; then
        /usr/bin/python3 -m venv /opt/python
    else
        /usr/bin/python3 -m venv /tmp/installer
        /tmp/installer/bin/pip install -q 'py-rattler>=0.15,<1'
        HOME=/tmp/installer /tmp/installer/bin/python /inputs/conda_python.py "$python" /opt/python
        rm -rf /tmp/installer
    fi
    /opt/python/bin/python -m pip install -q wheel -r /inputs/requirements.txt

    # Scripts written for the official images begin by activating conda, and a login shell forgets PATH.
    mkdir -p /opt/miniconda3/bin
    echo 'conda() { [ "$1" = activate ]; }' > /opt/miniconda3/bin/activate
    echo 'export PATH=/opt/python/bin:$PATH' > /etc/profile.d/python.sh
fi

bash -exo pipefail /inputs/setup.sh
