"""What one container may use."""

from pydantic import BaseModel, ConfigDict, Field


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    cpus: float = Field(4, ge=0.01)
    """An engine with fewer gives what it has."""
    memory_mb: int = Field(16 * 1024, ge=16)
    processes: int = Field(4096, ge=16)
    disk_mb: int = Field(20 * 1024, ge=16)
    """What it may write, on top of its image."""
    output_mb: int = Field(64, ge=1)
    """Of one command's output, the first and last halves of this much are kept."""
    apply_seconds: float = Field(300, gt=0)
    install_seconds: float = Field(1800, gt=0)
    test_seconds: float = Field(1800, gt=0)
