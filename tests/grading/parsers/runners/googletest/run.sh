[ -x sums ] || g++ sums.cc -o sums -lgtest -lgtest_main -pthread
./sums --gtest_output=xml:junit.xml
