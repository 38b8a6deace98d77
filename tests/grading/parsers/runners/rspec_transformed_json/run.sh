rspec sums_spec.rb --no-color --format json | jq -r '.examples[] | .description + " - " + .status'
