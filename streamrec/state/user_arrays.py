"""The arrays in which a model keeps data about users."""

from dataclasses import dataclass

from streamrec.state.array_group import ArrayGroup, prefixed, under
from streamrec.state.arrays import Arrays, Mask, Views


@dataclass(frozen=True)
class UserArrays:
    """A model's data about users. Erasing or evicting a user or an item removes it from both."""

    by_user: ArrayGroup  # its rows' keys are items
    by_item: ArrayGroup  # its rows' keys are users

    def drop_users(self, gone: Mask, items: int) -> None:
        self.by_user.drop(gone)
        self.by_item.sweep(items, gone)

    def drop_items(self, gone: Mask, users: int) -> None:
        self.by_item.drop(gone)
        self.by_user.sweep(users, gone)

    def compact(self, users: int, items: int) -> None:
        self.by_user.compact(users)
        self.by_item.compact(items)

    def view(self, users: int, items: int) -> Views:
        views = prefixed("by_user", self.by_user.view(users))
        return views | prefixed("by_item", self.by_item.view(items))

    def load(self, saved: Arrays, users: int, items: int) -> None:
        self.by_user.load(under("by_user", saved), users, items)
        self.by_item.load(under("by_item", saved), items, users)
