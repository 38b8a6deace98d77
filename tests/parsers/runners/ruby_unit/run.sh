ruby sums.rb -v
