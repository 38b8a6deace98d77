[ -x sums ] || g++ sums.cc -o sums
./sums -s -r=xml
