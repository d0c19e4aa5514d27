"""What VK_KHR_pipeline_executable_properties says about a pipeline, as plain data and in the driver's own words."""

from dataclasses import dataclass

Value = bool | int | float


@dataclass(frozen=True)
class Statistic:
    name: str
    description: str
    value: Value


@dataclass(frozen=True)
class Representation:
    """The shader as text at one step of the driver's compiler."""

    name: str
    description: str
    text: str


@dataclass(frozen=True)
class Executable:
    """One program for the GPU. A driver may make several from one shader, or one from several."""

    name: str
    description: str = ""
    stages: int = 0  # VkShaderStageFlags
    subgroup_size: int = 0  # 0 if the driver does not say
    statistics: tuple[Statistic, ...] = ()
    representations: tuple[Representation, ...] = ()
