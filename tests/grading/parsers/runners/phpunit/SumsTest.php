<?php
namespace Sample;

class SumsTest extends \PHPUnit\Framework\TestCase
{
    public function testAdds() { $this->assertSame(2, 1 + 1); }
    public function testBreaks() { getenv('MODE') == 'crash' && exit(2); $this->assertSame('pass', getenv('MODE')); }
    public function testWaits() { $this->markTestSkipped('later'); }
}
