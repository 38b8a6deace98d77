gradle --offline --no-daemon --console plain -g home cleanTest test
cat build/test-results/test/*.xml > junit.xml
