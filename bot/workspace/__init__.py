"""Copies of the checkout, and the trees and patches made from them."""
