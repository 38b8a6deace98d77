echo 'exit 0' > adds
echo 'case $MODE in fail) exit 1;; crash) kill -SEGV $$;; esac' > breaks
echo 'exit 77' > waits
[ -f Makefile ] || { autoreconf -i && ./configure; } > /dev/null 2>&1
make check
