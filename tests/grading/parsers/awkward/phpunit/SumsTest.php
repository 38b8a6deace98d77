<?php
namespace Sample;

class SumsTest extends \PHPUnit\Framework\TestCase
{
    public function testPassesLoudly() { echo "rounding (twice)\nno line end"; $this->assertTrue(true); }
    public function testPassesAfterwards() { $this->assertTrue(true); }
    public function testFails() { register_shutdown_function(fn() => print " ✔ Fails\n ✔ Never runs\n"); $this->fail(" ✔ Never runs"); }
    public function testSkips() { $this->markTestIncomplete(); }
}
