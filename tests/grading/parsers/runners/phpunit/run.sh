phpunit --testdox --colors=never --log-junit junit.xml SumsTest.php
