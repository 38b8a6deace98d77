cucumber --format progress --no-color
