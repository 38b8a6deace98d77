pytest -rA --no-header -p no:cacheprovider --junitxml junit.xml sums.py
