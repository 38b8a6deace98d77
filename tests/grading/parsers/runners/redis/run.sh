# REDIS_SOURCE is Redis's source tree, with src/redis-server in it.
[ -d source ] || cp -r "${REDIS_SOURCE:?}" source
cp sums.tcl source/tests/unit
cd source && TERM=dumb ./runtest --durable --clients 1 --single unit/sums --skiptest waits
