"""The base class of every section of the settings, and the types of their values."""

from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
)

T = TypeVar("T")


def require_distinct(values: list[T]) -> list[T]:
    if len(set(values)) < len(values):
        raise ValueError("lists a number twice; remove the repeat")
    return values


Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(ge=0, lt=1)]
Portion = Annotated[float, Field(gt=0, le=1)]
OpenUnit = Annotated[float, Field(gt=0, lt=1)]
Text = Annotated[str, Field(min_length=1)]
AnySeeds = Annotated[list[Natural], AfterValidator(require_distinct)]
Seeds = Annotated[list[Natural], Field(min_length=1), AfterValidator(require_distinct)]
SeveralSeeds = Annotated[list[Natural], Field(min_length=2), AfterValidator(require_distinct)]


class Section(BaseModel):
    """A group of settings. The docstring under each field is that setting's description.

    Cache keys ignore docstrings, so rewording a description never trains a model again.
    """

    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class RecordedSection(Section):
    """A section that model files and certificates record.

    A setting in `ADDED_LATER` is written only if it is not at its default. A study that does not
    use it therefore writes the same bytes as it did before the setting existed.
    """

    ADDED_LATER: ClassVar[tuple[str, ...]] = ()

    @model_serializer(mode="wrap")
    def _omit_unused(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = type(self).model_fields
        unused = [(name, fields[name].default) for name in self.ADDED_LATER]
        return {name: value for name, value in dump(self).items() if (name, value) not in unused}
