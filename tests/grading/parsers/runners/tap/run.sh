mocha -R xunit sums.js > junit.xml
mocha -R tap sums.js
