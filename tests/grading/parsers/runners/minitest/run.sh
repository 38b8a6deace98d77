ruby sums.rb -v --seed 1
