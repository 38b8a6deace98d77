RSpec.describe "sums" do
  it("is shared") { expect(1).to eq 2 }
  it("is shared") {}
  it("skips - passed over") { skip }
  it("passes - failed once") {}
end
