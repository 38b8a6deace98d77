RSpec.describe "sums" do
  it("adds") { expect(1 + 1).to eq 2 }
  it("breaks") { exit!(2) if ENV["MODE"] == "crash"; expect(ENV["MODE"]).to eq "pass" }
  it("waits") { skip "later" }
end
